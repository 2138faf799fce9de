"""A broker that serves other machines or users, its replicas, and the devices that use it."""
