"""`moot tune`: finds the cheapest crew that is good enough, and measures it on cases that the search did not use."""
