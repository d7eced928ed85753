"""How a request travels: straight through aiohttp, or through a vendor's SDK. Neither reads or writes a body."""
