"""`tapewise doctor`: would this live run work, on this machine, with this key, on this exchange?"""
