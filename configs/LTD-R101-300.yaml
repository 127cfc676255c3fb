_BASE_: [SSD-R101-300.yaml, base/ltd.yaml]
