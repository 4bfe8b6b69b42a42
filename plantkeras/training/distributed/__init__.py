"""Devices and workers. No other package branches on the number of workers or on which one is the chief."""
