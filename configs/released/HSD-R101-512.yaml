_BASE_: [../HSD-R101-512.yaml, ../base/released.yaml]
