_BASE_: [../HSD-S.yaml, ../base/pretrain.yaml]
