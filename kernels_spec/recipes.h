/* The catalogue, in the order it is listed: RECIPE(x) names the ptx_recipe_x of a kernel's file. */
RECIPE(vector_add)
