include(googletest.cmake)
include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cpp)
add_executable(lanewise_tests ${test_sources})
target_link_libraries(lanewise_tests PRIVATE lanewise_core GTest::gtest_main)
gtest_discover_tests(lanewise_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
