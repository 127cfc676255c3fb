"""The detectors that HSD is compared with."""
