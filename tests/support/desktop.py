"""A notification service for `dbus-run-session`: prints the bus's address, then the first body as JSON."""

import json
import os

from jeepney import HeaderFields, MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

_REPLIES = {
    "GetServerInformation": ("ssss", ("desktop", "test", "1", "1.2")),
    "GetCapabilities": ("as", (["body", "body-markup"],)),
    "Notify": ("u", (1,)),
}


def main():
    bus = open_dbus_connection()
    bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
    print(os.environ["DBUS_SESSION_BUS_ADDRESS"], flush=True)
    member = None
    while member != "Notify":
        message = bus.receive(timeout=60)
        member = message.header.fields.get(HeaderFields.member)
        if message.header.message_type == MessageType.method_call:
            bus.send(new_method_return(message, *_REPLIES.get(member, ())))
    print(json.dumps(message.body[4]), flush=True)


if __name__ == "__main__":
    main()
