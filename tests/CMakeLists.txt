include(googletest.cmake)
include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cpp)
add_executable(lanewise_tests ${test_sources})
target_link_libraries(lanewise_tests PRIVATE lanewise_core GTest::gtest_main)
# Every file would otherwise parse GoogleTest again.
set_target_properties(lanewise_tests PROPERTIES UNITY_BUILD ${LANEWISE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
gtest_discover_tests(lanewise_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)

# ThreadSanitizer needs a build of its own, so this test can also be built without the compiler.
set(pool_sources dispatch.cpp host_queue.cpp)
list(TRANSFORM pool_sources PREPEND ../src/runtime/)
add_executable(thread_pool_test EXCLUDE_FROM_ALL cpp/thread_pool_test.cpp ${pool_sources})
target_link_libraries(thread_pool_test PRIVATE lanewise_rt GTest::gtest_main)

file(GLOB pass_tests CONFIGURE_DEPENDS passes/*.ir)
foreach(file IN LISTS pass_tests)
  cmake_path(GET file STEM name)
  add_test(NAME Passes.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/passes/run.sh" "${file}")
  set_tests_properties(Passes.${name} PROPERTIES TIMEOUT 120 ENVIRONMENT_MODIFICATION
                       "PATH=path_list_prepend:$<TARGET_FILE_DIR:lanewise-opt>")
endforeach()
