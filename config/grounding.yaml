# The defaults. docs/ros.md describes each.
/**:
  ros__parameters:
    model: position3d-open
    device: auto
    timeout: 30.0
    max_cloud_age: 2.0
    transform_wait: 0.5
    max_points: 20000000
    max_characters: 1000
    max_waiting: 16
