# RTAB-Map's latched map. Its cells are 5 cm by default: set Grid/CellSize to 0.01 for things that a hand can hold.
# If RTAB-Map also subscribes to a lidar, set Grid/Sensor to 1, or it builds this map from the lidar's scans.
/**:
  ros__parameters:
    cloud_topics: ["/rtabmap/cloud_map|/cloud_map"]
    world_frame: map
    viewpoint_frame: base_link
