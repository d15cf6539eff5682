cmake_minimum_required(VERSION 3.16)
project(position3d_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(action_msgs REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  action/TrackObject.action
  msg/Answer.msg
  msg/Destination.msg
  msg/GroundedObject.msg
  srv/GroundObject.srv
  srv/ListObjects.srv
  DEPENDENCIES builtin_interfaces geometry_msgs sensor_msgs std_msgs
)

# The generated interfaces already claim this package's name with ament_python_install_package, so the
# sources are copied over them. That must come second, or the generated, empty __init__.py would win.
install(DIRECTORY ${PROJECT_NAME} DESTINATION "${PYTHON_INSTALL_DIR}" PATTERN __pycache__ EXCLUDE)
install(PROGRAMS scripts/grounding_node DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS scripts/grounding_node DESTINATION lib/${PROJECT_NAME} RENAME demo_camera)
install(PROGRAMS scripts/grounding_node DESTINATION lib/${PROJECT_NAME} RENAME pick_example)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

if(BUILD_TESTING)
  # The system's Python has no torch, so the tests start as the node does.
  configure_file(scripts/grounding_node "${CMAKE_CURRENT_BINARY_DIR}/python" COPYONLY)
  set(results "${AMENT_TEST_RESULTS_DIR}/${PROJECT_NAME}/node.xunit.xml")
  ament_add_test(node
    COMMAND "${CMAKE_CURRENT_BINARY_DIR}/python" -m pytest "${CMAKE_CURRENT_SOURCE_DIR}/test/ros" "--junit-xml=${results}"
    RESULT_FILE "${results}"
    TIMEOUT 1800
  )
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
