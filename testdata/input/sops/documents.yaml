apiVersion: ENC[AES256_GCM,data:5gs=,iv:7g1wHygEHiUPH1+ngzvRB8J/XcL38cuFqIaSrPPy3NY=,tag:6tCCGKd4yZULRGAtkF5Idg==,type:str]
kind: ENC[AES256_GCM,data:IvpB//UrtxXv,iv:JrnOFIA1G8nE7cPiPS14F5ZXnPYTMLm/50DVV3Zvyj0=,tag:6o65y+MZDMiXDqq5S1g95A==,type:str]
metadata:
    name: ENC[AES256_GCM,data:ykNvgdU=,iv:6g+uoK7t6yz87k4uoSMumrLMA4pgseCo7MqFRf4900g=,tag:YzWXj7WhscF0zYk52TDX8g==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBMb1RYOWpjT0xHUXRvUWtO
            K3N2K1ZGMzdpZUx2L29lVWNGMlJ5SXNWMms4CmovSGlEN1h5T0NVQnNnUDV3RjdW
            Ny9LK282TVJvTEp3WElwb0xLNmY2aHMKLS0tIFZtK0tYN3V4WkhIZmhKZHBselBW
            eGgrdlNXajZEYUwrang1RkRvVVh3aDQKW2Wrchzewv79CFhSd7dNwUteW8rx7V55
            6YuvY2Q6fjh25LUJJAbJ9U4p/Fe9IoMDAHssm8wGrQKjiC5l21sOGQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1mrkkun4hk04jj0vhk4pf22dy6mnf2lm3drwsv35zjk4n7n6h6e2qyj7q5c
    lastmodified: "2026-12-25T13:15:26Z"
    mac: ENC[AES256_GCM,data:oIE6mWymJ6Ef3jSTVICZv8XdDfx17jd+Z7JflTDhH8cN9jVTSWqbSPyduAzORS2gvrSBfDxGX23RmP+ZjKUxK+O09B7ZcOg+zggP3JrKS9gE3Ub6Inajoj3WeeTlGCt9mTP8OIjS2bOfkESTCMOQ4ezRNJ5wM7gYwaodO7WMJZQ=,iv:4P0izekYGR3pYJ0SCgfh5RVjgpXlzsf8T9W8JFYXR/Y=,tag:AK/wpB6Rw8I96S7u4A50xQ==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
---
apiVersion: ENC[AES256_GCM,data:lMU=,iv:efrz1WzeeuOYhzOeAcHACYVWES4ejVGj1p+xAVgJi2o=,tag:chylwxD+IYeOK2P/FeFtRQ==,type:str]
kind: ENC[AES256_GCM,data:zj9BPjue,iv:5bFau8qzdsdMi/5PQR1xYH2Fy6vEAGzEPyEThYyU0Vw=,tag:qa/k7JW735crE94DWZ8c4w==,type:str]
metadata:
    name: ENC[AES256_GCM,data:fq0=,iv:qp7VjZ+HaAsCqIXUzOU9Ha5U6Y0+4YSs658oSR7JSp0=,tag:doBJ4YKHXqM6CIeM0iZauw==,type:str]
stringData:
    password: ENC[AES256_GCM,data:uUvj106U5g==,iv:mDeeShey/W8V9+BcahFjbRo9EFiJfFo/X8UVwNuRfK0=,tag:hZqRlWSx8qabYqOk1GhKpA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBMb1RYOWpjT0xHUXRvUWtO
            K3N2K1ZGMzdpZUx2L29lVWNGMlJ5SXNWMms4CmovSGlEN1h5T0NVQnNnUDV3RjdW
            Ny9LK282TVJvTEp3WElwb0xLNmY2aHMKLS0tIFZtK0tYN3V4WkhIZmhKZHBselBW
            eGgrdlNXajZEYUwrang1RkRvVVh3aDQKW2Wrchzewv79CFhSd7dNwUteW8rx7V55
            6YuvY2Q6fjh25LUJJAbJ9U4p/Fe9IoMDAHssm8wGrQKjiC5l21sOGQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1mrkkun4hk04jj0vhk4pf22dy6mnf2lm3drwsv35zjk4n7n6h6e2qyj7q5c
    lastmodified: "2026-12-25T13:15:26Z"
    mac: ENC[AES256_GCM,data:oIE6mWymJ6Ef3jSTVICZv8XdDfx17jd+Z7JflTDhH8cN9jVTSWqbSPyduAzORS2gvrSBfDxGX23RmP+ZjKUxK+O09B7ZcOg+zggP3JrKS9gE3Ub6Inajoj3WeeTlGCt9mTP8OIjS2bOfkESTCMOQ4ezRNJ5wM7gYwaodO7WMJZQ=,iv:4P0izekYGR3pYJ0SCgfh5RVjgpXlzsf8T9W8JFYXR/Y=,tag:AK/wpB6Rw8I96S7u4A50xQ==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
