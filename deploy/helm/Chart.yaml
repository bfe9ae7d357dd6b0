apiVersion: v2
name: weir
description: Replicas of Weir on an existing Redis
type: application
version: 0.1.0
appVersion: "0.1.0"
