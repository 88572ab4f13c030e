"""Each kind of fragment in a folder of its own. Nothing outside those folders names one."""
