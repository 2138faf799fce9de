"""A vault that several brokers share. The driver is slow to import, so this is imported only when used."""
