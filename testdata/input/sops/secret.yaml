apiVersion: v1
kind: Secret
metadata:
    name: db
stringData:
    password: ENC[AES256_GCM,data:sQ9X30EIxA==,iv:r5BHdxkd2L9rirVdQT+W0muac/Wjew+2+n+z6Z43q/A=,tag:ZZtFtrc2D8EXUNavq7zK7g==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBxM3NjdEdjVlJpNlg5b21i
            UTRac0UwME5aOTNLRURTTk9WSGtaL29EZUJ3CmxjVG5PVDJZRFlmTVl4SHAvQ0Rt
            aVVaUGNHV2x2akNaanZ0MUt3MWJTb0UKLS0tIEM4WlgyUlNpSUFvVWxPdCtrYWZS
            cEFuSUsrSVhwL2t2b05ybHFxR2ZRL0UKhcKQTUFIvhAUnd4iWGT5xyKODMyMnYIb
            WgNoq7uBC+0LTbAuNAC6D/vWht0C9iFMvQelXBEqtywn5LnnWqtnMg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1mrkkun4hk04jj0vhk4pf22dy6mnf2lm3drwsv35zjk4n7n6h6e2qyj7q5c
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T13:15:26Z"
    mac: ENC[AES256_GCM,data:CEK1DcjaJrbg+xf0oEQzq9y/9X+wdVgyb9MOcNxB3ZAKTPYI2/Mxchq3Sg89QduK63E5r8AbkpUnpTHDA0YUlWmRC4bdMAhG0c2SQwdRF9QcT9mHU7OVbSJEn6y57viVpSJ84Hj/Qi2bdYngu/wavqW3YbzuJ1CjpjIxqndr4dw=,iv:dtzdpiGXiSAAn1e8jCJcUZvfSSqdYOUJIRgBV54JJ5w=,tag:dC2rVALIxB1qXcFlkrMsmg==,type:str]
    version: 3.13.1
