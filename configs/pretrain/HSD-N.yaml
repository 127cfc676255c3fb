_BASE_: [../HSD-N.yaml, ../base/pretrain.yaml]
