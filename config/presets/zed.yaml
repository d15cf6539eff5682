# ros2 launch zed_wrapper zed_camera.launch.py camera_model:=MODEL
# The images are read because the driver's cloud has only 448x256 points. Release 5.1 renamed the colour topic.
/**:
  ros__parameters:
    depth_topics: [/zed/zed_node/depth/depth_registered]
    color_topics: ["/zed/zed_node/rgb/color/rect/image|/zed/zed_node/rgb/image_rect_color"]
