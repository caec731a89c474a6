name: napari-her2
display_name: Breast pathology
categories: [Segmentation, Annotation, Measurement, IO]
contributions:
  commands:
    - id: napari-her2.panel
      title: Open the breast pathology panel
      python_name: napari_her2.gui.panel.dock:Panel
    - id: napari-her2.read
      title: Open a slide or a case
      python_name: napari_her2.gui.reader:get_reader
    - id: napari-her2.write_outlines
      title: Save outlines for QuPath
      python_name: napari_her2.gui.writers:write_outlines
    - id: napari-her2.write_mask
      title: Save a mask as pyramidal OME-TIFF
      python_name: napari_her2.gui.writers:write_mask
    - id: napari-her2.synthetic_node
      title: Open the synthetic lymph node
      python_name: napari_her2.gui.reader:synthetic_node
    - id: napari-her2.synthetic_ihc
      title: Open the synthetic HER2 IHC slide
      python_name: napari_her2.gui.reader:synthetic_ihc
    - id: napari-her2.synthetic_fish
      title: Open the synthetic FISH field
      python_name: napari_her2.gui.reader:synthetic_fish
    - id: napari-her2.synthetic_dish
      title: Open the synthetic DISH field
      python_name: napari_her2.gui.reader:synthetic_dish
  widgets:
    - command: napari-her2.panel
      display_name: Breast pathology
  readers:
    - command: napari-her2.read
      accepts_directories: true
      filename_patterns:
        ["*.svs", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.qptiff", "*.ndpi", "*.vms", "*.vmu", "*.mrxs", "*.scn",
         "*.bif", "*.svslide", "*.czi", "*.dcm", "*.zarr", "*.jpg", "*.jpeg", "*.png", "*.bmp", "*.ndpis", "*.jp2",
         "*.j2k", "*.heic", "*.heif", "*.vsi", "*.isyntax", "*.kfb", "*.sqlite"]
  writers:
    - command: napari-her2.write_outlines
      display_name: Tumour outlines for QuPath
      layer_types: [labels]
      filename_extensions: [".geojson"]
    - command: napari-her2.write_mask
      display_name: Tumour mask as OME-TIFF
      layer_types: [labels]
      filename_extensions: [".tif", ".tiff"]
  sample_data:
    - key: synthetic_node
      display_name: Synthetic lymph node (H&E)
      command: napari-her2.synthetic_node
    - key: synthetic_ihc
      display_name: Synthetic HER2 IHC, with a control
      command: napari-her2.synthetic_ihc
    - key: synthetic_fish
      display_name: Synthetic FISH (PathVysion colours)
      command: napari-her2.synthetic_fish
    - key: synthetic_dish
      display_name: Synthetic DISH (Ventana colours)
      command: napari-her2.synthetic_dish
