# An rgbd_camera through ros_gz_bridge, with /clock bridged too. Gazebo gives its cloud (x forward) and its images
# (z forward) the same frame, which is the sensor's own unless optical_frame_id is set. The cloud is read because it
# serves in both cases: the node turns its points if the frame has "optical" in its name.
/**:
  ros__parameters:
    cloud_topics: [/rgbd_camera/points]
    use_sim_time: true
