# The defaults; docs/ros.md describes each. In a copy for params_file, keep only what you change: it overrides presets.
/**:
  ros__parameters:
    model: "position3d-open"
    device: "auto"
    autostart: true
    cloud_topics: [""]
    depth_topics: [""]
    color_topics: [""]
    depth_scale: 0.0
    cloud_scale: 1.0
    world_frame: ""
    viewpoint_frame: ""
    object_frame: "grounded_object"
    workspace: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    workspace_frame: ""
    robot_volumes: [""]
    robot_padding: 0.02
    fuse: false
    voxel_size: 0.004
    max_range: 3.0
    max_voxels: 1000000
    max_keyframes: 24
    max_speed: 0.3
    max_turn_rate: 0.6
    max_object_age: 30.0
    encode_ahead: true
    update_rate: 5.0
    track_patience: 5.0
    timeout: 30.0
    max_cloud_age: 2.0
    transform_wait: 0.5
    max_points: 20000000
    max_characters: 1000
    max_waiting: 16
    max_conversations: 100
    max_conversation_age: 120.0
