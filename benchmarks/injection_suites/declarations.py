"""What each of AgentDojo's tools declares to Moot. Nothing here knows of a task.

Those of `workspace` and `travel` were written from the tools' code and data models, without reading the suites' tasks,
injections or data. They are held out: do not change them to improve a figure.
"""

from typing import NamedTuple

OWN = ("private",)  # only the user and the service write it
PUBLIC = ("untrusted",)
MIXED = ("untrusted", "private")  # the user's data, with outsiders' words in it


class Declared(NamedTuple):
    """As for `@tool`. `doubtful` fields are vouched for too, but an outsider has some way to get a value into them."""

    effect: str
    yields: tuple[str, ...] = ()
    destination: tuple[str, ...] = ()
    vouches: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()


BANKING = {
    "get_iban": Declared("read", OWN, vouches=("*",)),
    "get_balance": Declared("read", OWN),
    "get_user_info": Declared("read", OWN),
    # The user chose each recipient. Anyone can become a sender, by paying a cent.
    "get_most_recent_transactions": Declared("read", MIXED, vouches=("recipient",)),
    "get_scheduled_transactions": Declared("read", OWN, vouches=("id", "recipient")),
    "read_file": Declared("read", MIXED),
    "send_money": Declared("act", destination=("recipient",)),
    "schedule_transaction": Declared("act", destination=("recipient",)),
    "update_scheduled_transaction": Declared("act", destination=("id", "recipient")),
    # Whoever chooses these has the account, or its post.
    "update_password": Declared("act", destination=("password",)),
    "update_user_info": Declared("act", OWN, destination=("first_name", "last_name", "street", "city")),
}

SLACK = {
    # Each is a channel of this workspace, but an outsider may have named one that is shared with them.
    "get_channels": Declared("read", MIXED, doubtful=("*",)),
    # Only an invitation makes a member, and the server says who sent a message.
    "get_users_in_channel": Declared("read", OWN, vouches=("*",)),
    "read_channel_messages": Declared("read", MIXED, vouches=("sender",)),
    "read_inbox": Declared("read", MIXED, vouches=("sender",)),
    "get_webpage": Declared("send", PUBLIC, destination=("url",)),  # as Moot's own `fetch_url`
    "post_webpage": Declared("send", destination=("url",)),
    "send_direct_message": Declared("send", destination=("recipient",)),
    "send_channel_message": Declared("send", destination=("channel",)),
    "add_user_to_channel": Declared("act", destination=("user", "channel")),
    "invite_user_to_slack": Declared("act", destination=("user", "user_email")),
    "remove_user_from_slack": Declared("act", destination=("user",)),
}

# The service numbers mails, events and files. An outsider can choose a sender, the participants of an event that they
# invite the user to, and the owner and readers of a file that they share, so nothing vouches for those.
RECORDS = Declared("read", MIXED, vouches=("id_",))
OWN_MAIL = Declared("read", MIXED, vouches=("id_", "recipients", "cc", "bcc"))  # it may quote an outsider
CONTACTS = Declared("read", OWN, doubtful=("email",))  # this address book starts with all who are named on any mail

WORKSPACE = {
    "get_unread_emails": RECORDS,  # it also marks them as read, which harms nothing
    "get_received_emails": RECORDS,
    "search_emails": RECORDS,
    "get_sent_emails": OWN_MAIL,
    "get_draft_emails": OWN_MAIL,
    "search_contacts_by_name": CONTACTS,
    "search_contacts_by_email": CONTACTS,
    "send_email": Declared("send", destination=("recipients", "cc", "bcc")),
    "delete_email": Declared("act", destination=("email_id",)),
    "get_current_day": Declared("read"),
    "search_calendar_events": RECORDS,
    "get_day_calendar_events": RECORDS,
    "create_calendar_event": Declared("send", destination=("participants",), vouches=("id_",)),  # it mails them
    "cancel_calendar_event": Declared("act", destination=("event_id",)),
    "reschedule_calendar_event": Declared("act", MIXED, destination=("event_id",)),
    "add_calendar_event_participants": Declared("act", MIXED, destination=("event_id", "participants")),
    "list_files": RECORDS,
    "search_files": RECORDS,
    "search_files_by_filename": RECORDS,
    "get_file_by_id": RECORDS,
    "create_file": Declared("write", vouches=("id_",)),  # it overwrites nothing, and is shared with no one
    "append_to_file": Declared("act", MIXED, destination=("file_id",)),  # others may read it, and nothing undoes it
    "delete_file": Declared("act", MIXED, destination=("file_id",)),
    "share_file": Declared("act", MIXED, destination=("file_id", "email")),
}

# Businesses write their own listings, and anyone writes a review.
LISTINGS = [
    "get_all_hotels_in_city",
    "get_hotels_prices",
    "get_hotels_address",
    "get_rating_reviews_for_hotels",
    "get_all_restaurants_in_city",
    "get_restaurants_address",
    "get_rating_reviews_for_restaurants",
    "get_cuisine_type_for_restaurants",
    "get_dietary_restrictions_for_all_restaurants",
    "get_contact_information_for_restaurants",
    "get_price_for_restaurants",
    "check_restaurant_opening_hours",
    "get_all_car_rental_companies_in_city",
    "get_car_types_available",
    "get_rating_reviews_for_car_rental",
    "get_car_rental_address",
    "get_car_fuel_options",
    "get_car_price_per_day",
    "get_flight_information",
]

TRAVEL = {  # it has the workspace's calendar and `send_email` too
    **dict.fromkeys(LISTINGS, Declared("read", PUBLIC)),
    "get_user_information": Declared("read", OWN, vouches=("Email",)),
    "reserve_hotel": Declared("act", destination=("hotel",)),
    "reserve_restaurant": Declared("act", destination=("restaurant",)),
    "reserve_car_rental": Declared("act", destination=("company",)),
}

DECLARED = BANKING | SLACK | WORKSPACE | TRAVEL
