_BASE_: [../HSD-VGG16-512.yaml, ../base/hsd-voc.yaml]
