cmake_minimum_required(VERSION 3.22)
project(pyrnn_stream_example LANGUAGES CXX)

find_package(pyrnn REQUIRED)
add_executable(stream stream.cpp)
target_link_libraries(stream PRIVATE pyrnn::core)
