apiVersion: v2
name: cache
description: A memcached server
version: 0.1.0
appVersion: "1.6.38"
