replicas: 1
memoryMegabytes: 64
networkPolicy: false
