_BASE_: [../LTD-R50-300.yaml, ../base/ssd-coco.yaml]
