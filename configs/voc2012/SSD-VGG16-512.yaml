_BASE_: [../SSD-VGG16-512.yaml, ../base/ssd-voc2012.yaml]
