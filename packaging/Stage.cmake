# CPack runs this between installing into a temporary folder and packing that.
if(CPACK_GENERATOR STREQUAL DEB)
    set(arguments deb ${CPACK_TEMPORARY_DIRECTORY}/usr ${CPACK_PACKAGE_VERSION} "${CPACK_PACKAGE_CONTACT}")
else()
    set(arguments tarball ${CPACK_TEMPORARY_DIRECTORY} ${CPACK_HOTWICK_LOADED} ${CPACK_HOTWICK_OPTIONAL})
endif()
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/stage.sh ${arguments} COMMAND_ERROR_IS_FATAL ANY)
