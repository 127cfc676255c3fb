_BASE_: [../HSD-VGG16-512.yaml, ../base/released.yaml]
