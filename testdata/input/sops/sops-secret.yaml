apiVersion: isindir.github.com/v1alpha3
kind: SopsSecret
metadata:
    name: db
spec:
    secretTemplates:
        - name: ENC[AES256_GCM,data:H3o=,iv:30zjMKhxoPvv/yn61xeOldQ/NnSpL9kScXiIJOJs4Vo=,tag:jWwj7NZDjTAndej+kOKndg==,type:str]
          stringData:
            password: ENC[AES256_GCM,data:SumBMmGNXg==,iv:FXMV1JDjqAn1RopwxByBrYUMoJbRqtJuQQaZtguDjls=,tag:Hq2OgQDrc8CojCSNm5LGnA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAwYzYzcWtWcUdvMjBvWUhC
            aHZ2QWxBSEJrWHd4MmwyWWYvUldxY1lhQWlNCldoSWFyT3BnMyt0L2pTUjBNbW5l
            RlRkb0VUZ09LMWtxaExDYTVaM2tqMWMKLS0tIDF3Vm9lcEVwM2tnenltT0ZReU9a
            aXc4UERvTnJjUGxJNGdEbEozMTk4YUkKwNdhRZLlPhm8OrO/BpCNstmsNcQGHkmM
            oPCQDgcI0wzrC8Sv+fRIx3IlZPhgwrfaX8A+GpDNUuGaJUTuN19pQg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1mrkkun4hk04jj0vhk4pf22dy6mnf2lm3drwsv35zjk4n7n6h6e2qyj7q5c
    encrypted_suffix: Templates
    lastmodified: "2026-12-25T13:45:42Z"
    mac: ENC[AES256_GCM,data:4sv0CxfAo6dlt4RkDhcJUL14lQGvt+vQcy5pvSFPAG7ip0C3djxJpnRryVCGxW9T7Pl559EMhaY59rOWum2LH895EbiMpkbDGtYsLUQ1+ASyrMY+AdNjQkNbnhnjtGwaDlCKpZwRy/Ph9YGkXfjLMtBne1RezKzV89+IXi37Zy0=,iv:HwLHPeO0CZcpa/uWgSIco1K3NvKLwPojFvZMiCeBkPo=,tag:qie+R/0xysn9/yOyjW38kA==,type:str]
    version: 3.13.1
