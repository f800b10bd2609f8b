"""`outsift export`: choose what to write and where, and run the tasks that write it."""
