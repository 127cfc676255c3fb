_BASE_: [../LTD-VGG16-300.yaml, ../base/ssd-voc2012.yaml]
