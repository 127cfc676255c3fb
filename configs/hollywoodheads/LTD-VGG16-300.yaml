_BASE_: [../LTD-VGG16-300.yaml, ../base/ssd-hollywoodheads.yaml]
