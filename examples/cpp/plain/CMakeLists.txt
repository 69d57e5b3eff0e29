cmake_minimum_required(VERSION 3.21)
project(plain_host LANGUAGES CXX)

find_package(tcvn REQUIRED)

add_executable(plain_host main.cpp)
target_link_libraries(plain_host PRIVATE tcvn::tcvn)

add_executable(from_hits from_hits.cpp)
target_link_libraries(from_hits PRIVATE tcvn::tcvn)
