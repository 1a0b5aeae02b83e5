cmake_minimum_required(VERSION 3.20)
project(read_region LANGUAGES CXX)

find_package(cucim REQUIRED)
add_executable(read_region main.cpp)
target_link_libraries(read_region PRIVATE cucim::cucim)
