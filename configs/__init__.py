"""The shipped configs, which the wheel carries as `hsd.configs`."""
