"""Configuration, assembly and supervision of the processes behind `kaon serve`."""
