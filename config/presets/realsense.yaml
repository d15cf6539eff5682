# ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true enable_sync:=true
# Some releases of the driver publish a D405's colour on image_rect_raw. Every model's depth comes in millimetres.
/**:
  ros__parameters:
    depth_topics: [/camera/camera/aligned_depth_to_color/image_raw]
    color_topics: ["/camera/camera/color/image_raw|/camera/camera/color/image_rect_raw"]
