_BASE_: [../LTD-VGG16-512.yaml, ../base/ssd-voc2012.yaml]
