_BASE_: [SSD-VGG16-300.yaml, base/ltd.yaml]
