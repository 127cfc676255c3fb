_BASE_: [SSD-VGG16-512.yaml, base/ltd.yaml]
