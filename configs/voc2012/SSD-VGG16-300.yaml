_BASE_: [../SSD-VGG16-300.yaml, ../base/ssd-voc2012.yaml]
