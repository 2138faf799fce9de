"""What `fb secret import` finds, shows and sends."""
