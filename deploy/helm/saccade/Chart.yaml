apiVersion: v2
name: saccade
description: A continuous profiler that says why code is slow, not only where
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
