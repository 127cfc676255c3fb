_BASE_: [SSD-MobileNet-300.yaml, base/ltd.yaml]
