apiVersion: v1
kind: List
items:
    - apiVersion: v1
      kind: Secret
      metadata:
        name: db
      stringData:
        password: ENC[AES256_GCM,data:Kjhov3g4OQ==,iv:KLOw8fvDn+8dOKlRBZ+q6d23DLO4A7ZthZxcaTZIczU=,tag:p6kAy4gCDC1UENVZFy8P6g==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAwY21BMWNtS2JFWllkN09K
            eW5KT0NMWTFkKzVoSnRKWitRTlpneEtTOEJNClR3UkN4UlczNElSWXhwUWp2T0J6
            Umo5N014ajZWbFNSd3pkYWcvSzZkZmsKLS0tIGRxWklNTEEvTkZhT3pKR3BUTlZp
            K2VNaEpZVWRWS1dxaExjUDFaZFFNQlUKsaF+mYbvBmHvdt0oKZ6Qf9NgmodD0QXt
            rrfmHmLwAw43R5j2ytvLfF3GUmPS8gcitwcR7adPrfaz0N86hjKjFA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1mrkkun4hk04jj0vhk4pf22dy6mnf2lm3drwsv35zjk4n7n6h6e2qyj7q5c
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T13:15:26Z"
    mac: ENC[AES256_GCM,data:oxtbSInborkdFfnyfy79K8hzIxHgLYvzlUJrXxhOPmUcB7pFQEXzGgSPbM66TiLQqcI6RYPdLj9XyOOMiYVDpzYtGQcunIE+EBd2BrAtRybiiQuIndbw0Q63HoNgv1Yvtw9j/9nwiQxeKkXhGCe4k838hnlRcX+pgENaeQ9/kiI=,iv:ueMZsaNwzlhDI1hhFZpIhK5gFK+aKKtiZHc0d5Hm3+A=,tag:ZjHcbkKgQdZuBfg42irSzQ==,type:str]
    version: 3.13.1
