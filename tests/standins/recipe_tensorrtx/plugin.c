/* Stands in for a plugin library: a plan loads only once this symbol has been. */
int standin_yolo_layer;
