from napari_her2.cli import main

main()
