"""What runs in the process of `fb thread run`, outside the broker. Its imports are paid at each start."""
