_BASE_: [../HSD-VGG16-320.yaml, ../base/released.yaml]
